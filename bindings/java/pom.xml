<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <groupId>ortlane</groupId>
  <artifactId>ortlane</artifactId>
  <version>0.2.0</version>
  <name>ortlane</name>
  <description>The GPU data path for ONNX Runtime</description>

  <properties>
    <maven.compiler.release>22</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <ortlane.root>${project.basedir}/../..</ortlane.root>
    <ortlane.java>${ortlane.root}/build/java</ortlane.java>
    <ortlane.system>${os.name}</ortlane.system>
    <junit.version>6.1.3</junit.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter</artifactId>
      <version>${junit.version}</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <!-- Runs the tests from the GPU bundle. -->
      <groupId>org.junit.platform</groupId>
      <artifactId>junit-platform-console</artifactId>
      <version>${junit.version}</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <!-- The benchmark's rival. -->
      <groupId>com.microsoft.onnxruntime</groupId>
      <artifactId>onnxruntime</artifactId>
      <version>1.29.0</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <directory>${ortlane.java}/target</directory>
    <finalName>ortlane</finalName>
    <resources>
      <resource>
        <!-- java.mk puts the library and ortlane-worker here. -->
        <directory>${ortlane.java}/native</directory>
        <targetPath>ortlane/native/${ortlane.system}-${os.arch}</targetPath>
      </resource>
      <resource>
        <directory>${ortlane.root}</directory>
        <includes>
          <include>LICENSE</include>
        </includes>
        <targetPath>META-INF</targetPath>
      </resource>
    </resources>
    <plugins>
      <plugin>
        <artifactId>maven-resources-plugin</artifactId>
        <version>3.3.1</version>
      </plugin>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.14.1</version>
        <configuration>
          <compilerArgs>
            <arg>-Xlint:all</arg>
            <arg>-Xdoclint:all,-missing</arg>
            <arg>-Werror</arg>
          </compilerArgs>
        </configuration>
        <executions>
          <execution>
            <id>default-testCompile</id>
            <configuration>
              <compileSourceRoots>
                <root>${project.basedir}/src/test/java</root>
                <root>${project.basedir}/src/bench/java</root>
                <root>${ortlane.root}/examples/java</root>
              </compileSourceRoots>
              <compilerArgs combine.children="append">
                <!-- Tests close resources early on purpose. -->
                <arg>-Xlint:-try</arg>
              </compilerArgs>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <version>3.5.4</version>
        <configuration>
          <argLine>--enable-native-access=ALL-UNNAMED</argLine>
          <failIfNoTests>true</failIfNoTests>
          <forkedProcessTimeoutInSeconds>1800</forkedProcessTimeoutInSeconds>
          <workingDirectory>${project.build.directory}</workingDirectory>
          <systemPropertyVariables>
            <ortlane.build>${ortlane.root}/build/release</ortlane.build>
          </systemPropertyVariables>
          <environmentVariables>
            <LC_ALL>C.UTF-8</LC_ALL>
          </environmentVariables>
          <!-- These tests use the runtime that made the vectors. src/test/consumer uses the jar. -->
          <classpathDependencyExcludes>
            <exclude>com.microsoft.onnxruntime:onnxruntime</exclude>
          </classpathDependencyExcludes>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <version>3.4.2</version>
        <configuration>
          <archive>
            <manifestEntries>
              <Automatic-Module-Name>ortlane</Automatic-Module-Name>
            </manifestEntries>
          </archive>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-install-plugin</artifactId>
        <version>3.1.4</version>
      </plugin>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.9.0</version>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <profile>
      <!-- os.name has the version of Windows in it. -->
      <id>windows</id>
      <activation>
        <os>
          <family>windows</family>
        </os>
      </activation>
      <properties>
        <ortlane.system>Windows</ortlane.system>
      </properties>
    </profile>
  </profiles>
</project>
